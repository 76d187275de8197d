"""Running a launch from Python, and the words for what stops one."""
