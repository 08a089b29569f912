# Usage: sh price.sh CENTS
printf '%d.%d\n' $(($1 / 100)) $(($1 % 100))
