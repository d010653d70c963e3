# A resource's spec wins over these.
replicas: 1
image: docker.io/nginxinc/nginx-unprivileged:stable-alpine
