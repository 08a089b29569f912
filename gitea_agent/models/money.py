"""Amounts of money, and how they are stored."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

PLACES = 9

currency_code = RegexValidator(r"^[A-Za-z]{3}\Z", _("Give a currency's three letters, such as USD or CNY."))


class MoneyField(models.DecimalField):
    """A decimal that is stored as whole billionths, since SQLite would keep and sum a decimal column as floats."""

    default_validators = [MinValueValidator(0)]

    def __init__(self, *args: Any, **options: Any) -> None:
        options.update(max_digits=18, decimal_places=PLACES)
        super().__init__(*args, **options)

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        if value is None or hasattr(value, "as_sql"):
            return value
        return round(self.to_python(value).scaleb(PLACES))

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        return self.get_db_prep_value(value, connection)

    def from_db_value(self, value: int | None, expression: Any, connection: Any) -> Decimal | None:
        return None if value is None else Decimal(value) / 10**PLACES


def exactly(amount: Decimal, currency: str) -> str:
    return f"{amount.normalize():,f} {currency}"


def roughly(amount: Decimal | float, currency: str) -> str:
    """To the cent, or to two digits where that says more: a small cost must not look like none."""
    places = max(2, 1 - Decimal(amount).adjusted()) if amount else 2
    return f"{amount:,.{places}f} {currency}"


def side_by_side(amounts: Mapping[str, Decimal]) -> str:
    return " + ".join(roughly(amount, currency) for currency, amount in sorted(amounts.items()))
