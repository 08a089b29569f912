"""Errors that waiting can mend, as opposed to faults in the code."""

import errno


def is_outage(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    # By name, as Python's database API gives them, so that the supervisor can log without importing Django.
    return any(kind.__name__ in ("OperationalError", "InterfaceError") for kind in type(error).__mro__)
