"""What the hardware is: processors, registers, operand types, formats, instructions, hazards."""
