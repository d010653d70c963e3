#!/bin/sh
# Writes one pod's redis.conf and sentinel.conf. The pod joins the master that a running Sentinel names; if none
# answers, the first pod is the master.
#   POD_NAME       ends in the pod's number
#   MEMBERS        the Services of the pods, in order
#   TLS_AUTHORITY  the file to check certificates against; empty without TLS
set -eu

REDISCLI_AUTH=$(cat /app/config/redis-auth/auth)
export REDISCLI_AUTH
password=\"$(printf %s "$REDISCLI_AUTH" | sed 's/[\\"]/\\&/g')\"

address_of() {
  service=$(echo "$MEMBERS" | cut -d ' ' -f $(($1 + 1)))
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    getent hosts "$service" | awk 'NR == 1 { print $1 } END { exit NR == 0 }' && return
    sleep 2
  done
  echo "cannot resolve the Service $service" >&2
  return 1
}

known_master() {
  for member in $MEMBERS; do
    timeout 3 redis-cli -h "$member" -p 26379 ${TLS_AUTHORITY:+--tls --cacert "$TLS_AUTHORITY"} \
      sentinel get-master-addr-by-name argocd 2>/dev/null | head -n 1 | grep -E '^[0-9a-f.:]+$' && return
  done
}

listen_on() {
  if [ -z "$TLS_AUTHORITY" ]; then
    echo "port $1"
    return
  fi
  cat <<END
port 0
tls-port $1
tls-cert-file /app/config/redis/tls/tls.crt
tls-key-file /app/config/redis/tls/tls.key
tls-ca-cert-file $TLS_AUTHORITY
tls-auth-clients no
tls-replication yes
END
}

own=$(address_of "${POD_NAME##*-}")
master=$(known_master || address_of 0)
echo "this pod is $own, and the master is $master"

# A master takes no write without a replica, and by default a replica waits a minute on its line to a replaced pod.
cat >/data/redis.conf <<END
$(listen_on 6379)
dir /data
save ""
repl-diskless-sync yes
repl-diskless-sync-delay 0
repl-ping-replica-period 2
repl-timeout 10
min-replicas-to-write 1
aclfile /app/config/redis-auth/users.acl
masterauth $password
replica-announce-ip $own
replica-announce-port 6379
END
[ "$master" = "$own" ] || echo "replicaof $master 6379" >>/data/redis.conf

# With a fixed id, a replaced pod does not count as one more voter.
cat >/data/sentinel.conf <<END
$(listen_on 26379)
dir /data
requirepass $password
sentinel myid $(echo "$POD_NAME" | sha1sum | cut -c 1-40)
sentinel announce-ip $own
sentinel announce-port 26379
sentinel monitor argocd $master 6379 2
sentinel auth-pass argocd $password
sentinel down-after-milliseconds argocd 5000
sentinel failover-timeout argocd 30000
END
