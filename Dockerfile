# A base image for Helm operators. It starts as helm-operator's does, so a project changes only its FROM line.

# The same family as helm-operator's base, so that a project's RUN lines keep working.
ARG BASE=registry.access.redhat.com/ubi9/ubi-minimal

FROM docker.io/library/rust:1.95 AS build
WORKDIR /source
COPY . .
RUN tools/build-static /opwright

FROM ${BASE}
ENV HOME=/opt/helm USER_NAME=helm USER_UID=1001
COPY --from=build /opwright /usr/local/bin/opwright
RUN ln -s opwright /usr/local/bin/helm-operator && echo "helm:x:1001:0::/opt/helm:/sbin/nologin" >>/etc/passwd
WORKDIR /opt/helm
USER 1001
ENTRYPOINT ["/usr/local/bin/helm-operator", "run", "--watches-file=./watches.yaml"]
