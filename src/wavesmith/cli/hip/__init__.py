"""`wavesmith-hipcc` and `wavesmith-clang++`: HIP builds whose device code is ours."""
