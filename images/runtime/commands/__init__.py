"""verify, bench, info and notebook. Each has main(mode, arguments), which returns the exit status."""
