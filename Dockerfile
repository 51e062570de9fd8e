# fedra alone, with no base image, shell or root. `deploy/build-image` links the static binary and then builds this.
FROM scratch
COPY target/image/fedra /usr/bin/fedra
# Empty folders. A volume takes its owner from the folder that it is first mounted on.
COPY --chown=65532:65532 target/image/folders /var/lib
USER 65532:65532
WORKDIR /var/lib/fedra
ENTRYPOINT ["/usr/bin/fedra"]
