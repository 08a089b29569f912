"""Django's PostgreSQL backend, for threads that outlive a restart of the server."""

import select

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def close_if_health_check_failed(self) -> None:
        """Django asks this before each statement. Its own check costs a round trip, and so runs once a request.

        Between transactions a server speaks only to say goodbye, so a look at the socket is enough.
        """
        if self.connection is not None and self.autocommit and not self.in_atomic_block and self._has_hung_up():
            self.close()

    def _has_hung_up(self) -> bool:
        if self.connection.closed:
            return True
        watcher = select.poll()
        watcher.register(self.connection.pgconn.socket, select.POLLIN)
        return bool(watcher.poll(0))
