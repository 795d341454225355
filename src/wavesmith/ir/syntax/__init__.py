"""The parts of the IR reader. They share one cursor, and each calls only those below it."""
