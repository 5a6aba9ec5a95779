"""Saving findings into a profile that may already hold a user's own keys and comments."""

import re
from pathlib import Path

from spilift.captures.formats.lines import read_text
from spilift.captures.profile import Profile
from spilift.errors import SpiliftError
from spilift.files import Outputs, write_text

_KEY = re.compile(r"""\s*["']?(\w+)["']?\s*=""")


def check_profile_path(path: Path, outputs: Outputs) -> bool:
    """Whether `path` is a profile to add to. Any other file there is subject to the rule."""
    try:
        Profile.load(path)
    except SpiliftError:
        outputs.permit(path)
        return False
    outputs.permit(path, is_own=True)
    return True


def update_profile(path: Path, profile: Profile, outputs: Outputs) -> list[str]:
    """Save `profile`'s stated keys. Returns the lines that they replace, which stay as comments."""
    if not check_profile_path(path, outputs):
        profile.save(path, overwrite=outputs.overwrite)
        return []
    old, new = Profile.load(path).toml_lines(), profile.toml_lines()
    lines, replaced = [], []
    for line in read_text(path).splitlines():
        key = found[1] if (found := _KEY.match(line)) else ""
        update = new.pop(key, None)
        if update is None or update == old.get(key):
            lines.append(line)
        else:
            lines += [f"# {line}", update]
            replaced.append(line.strip())
    # Through a link, so that a profile that a lab shares stays one file.
    write_text(path.resolve(), "\n".join([*lines, *new.values()]) + "\n")
    return replaced
