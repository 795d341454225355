"""What each instruction computes, as tables by family. Nothing here knows of encodings."""
