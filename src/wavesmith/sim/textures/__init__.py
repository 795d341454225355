"""What a texture unit computes from descriptors. The emulator and the interpreter supply memory."""
