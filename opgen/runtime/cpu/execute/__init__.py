"""Turn a schedule into jobs for native code. No decision is made here."""
