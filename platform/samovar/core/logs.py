import logging

from samovar.core.masking import mask


class MaskingFormatter(logging.Formatter):
    """A second line of defence: code is not to log a secret in the first place."""

    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))
