"""ELF, kernel descriptors, metadata and linking."""
