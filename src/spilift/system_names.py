"""The systems by name and kind, for code that must know them without importing torch."""

TWO_STAGE = ("ta-hsi", "ta-cs", "hsi", "cs")
PROBES = tuple(
    f"probe-{name}"
    for name in ("physics", "fc", "cnn", "unet", "gcn", "transformer", "rnn", "lstm", "gru")
)
SYSTEM_NAMES = ("compact", "stsf", "spifs", *TWO_STAGE, *PROBES)
