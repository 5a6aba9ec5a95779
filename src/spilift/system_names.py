from spilift.systems import SYSTEMS

SYSTEM_NAMES = tuple(SYSTEMS)
TWO_STAGE = tuple(name for name, system in SYSTEMS.items() if system.two_stage)
PROBES = tuple(name for name, system in SYSTEMS.items() if system.family == "probe")
