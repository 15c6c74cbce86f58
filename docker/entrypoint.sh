#!/bin/sh
# A container cannot see where its port is published, so docker-compose.yml passes the address in.
set -eu

case "${JINYI_PUBLISH_ON:-}" in
"" | 127.0.0.1 | ::1) ;;
*)
    if [ -z "${JINYI_API_KEY:-}" ]; then
        echo "error: publishing on $JINYI_PUBLISH_ON needs a key: set JINYI_API_KEY" >&2
        exit 1
    fi
    export JINYI_LOCAL_PORT=false
    ;;
esac

exec jinyi "$@"
