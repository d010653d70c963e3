#!/bin/sh
# ping.sh PORT PATTERN: succeeds if the answer of this pod's Redis or Sentinel matches.
set -eu

REDISCLI_AUTH=$(cat /app/config/redis-auth/auth)
export REDISCLI_AUTH
redis-cli -h localhost -p "$1" ${TLS_AUTHORITY:+--tls --cacert "$TLS_AUTHORITY"} ping | grep -E "$2"
