"""The paper's experiments and ours as grids of runs, their reports, and advice from their records.

Only running a study needs the `train` extra.
"""
