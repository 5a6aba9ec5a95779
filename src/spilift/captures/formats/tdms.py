"""National Instruments' TDMS, through npTDMS. An array is named `group/channel`."""

from spilift.captures.formats.contents import (
    Contents,
    Format,
    Source,
    check_value_count,
    starts_with,
)
from spilift.captures.formats.nested import gather
from spilift.errors import SpiliftError, import_extra


def _read(source: Source) -> Contents:
    nptdms = import_extra("nptdms", "tdms", "Reading TDMS")
    with nptdms.TdmsFile.open(source.path) as file:
        if file.file_status.incomplete_final_segment:
            raise SpiliftError("The TDMS file is cut short. Copy it again once it is closed.")
        channels = {f"{g.name}/{c.name}": c for g in file.groups() for c in g.channels()}
        check_value_count(sum(map(len, channels.values())))
        return gather({name: channel[:] for name, channel in channels.items()})


TDMS = Format("TDMS", starts_with(b"TDSm"), _read)
