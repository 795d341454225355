"""The layers of the IR reader: tokens, types, operands, attributes, calls and instructions."""
