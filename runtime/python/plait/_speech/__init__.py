"""Speech to text, with Whisper and its kin."""
