"""The strict emulator: runs the bytes of a code object, many waves at a time."""
