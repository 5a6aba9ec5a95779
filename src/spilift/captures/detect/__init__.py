"""Detecting proposes the options that a profile leaves open, or says what is ambiguous."""
