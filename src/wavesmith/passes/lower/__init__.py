"""What a module asks of the runtime, the linker or the calling convention, as plain IR."""
