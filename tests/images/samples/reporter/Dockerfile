# Holds no framework: its `verify` prints the report that it was built with. For what `publish` decides.
FROM dlstrata-os:bookworm
ARG KIND
RUN mkdir -p /opt/dlstrata/bin && cd /opt/dlstrata && echo '[]' > packages.json && \
    echo '{"schema": 1, "ok": true, "stack": "s", "results": [{"mode": "m", "name": "n", "status": "passed",' \
         '"device": {"kind": "'$KIND'", "name": "d"}}]}' > report.json && \
    printf '#!/bin/sh\ncat /opt/dlstrata/report.json' > bin/dlstrata && chmod +x bin/dlstrata
LABEL dlstrata.stack=s dlstrata.variant=pair
