"""Errors that waiting can mend, as opposed to faults in the code."""

import errno

from django.db import InterfaceError, OperationalError

DATABASE_OUTAGES = (OperationalError, InterfaceError)


def is_outage(error: BaseException | None) -> bool:
    disk_is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return disk_is_full or isinstance(error, DATABASE_OUTAGES)
