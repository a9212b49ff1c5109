"""What keeps programs written for earlier releases working. New code does not use it."""
