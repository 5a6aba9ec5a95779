"""Decoding follows a profile. It corrects what the readings show, and guesses no option."""
