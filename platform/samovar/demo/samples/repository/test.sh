expect() {
  printed=$(sh price.sh "$1")
  [ "$printed" = "$2" ] || { echo "FAILED: $1 cents print as $printed, not $2"; exit 1; }
  echo "ok: $1 cents print as $2"
}

expect 1999 19.99
