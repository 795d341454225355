"""What `wavesmith explain` shows: the facts about compiled code, and how to show them."""
