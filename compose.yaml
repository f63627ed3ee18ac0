# docker compose run --rm SERVICE. The plain services take every GPU, and the -cpu ones need none.
# DLSTRATA_IMAGE picks the image, and DLSTRATA_PROJECT the folder that the shells and notebooks see as /work.
name: dlstrata

x-cpu: &cpu
  image: ${DLSTRATA_IMAGE:-dlstrata:cuda9.2-cudnn7}
  pull_policy: never
  network_mode: none
  read_only: true
  tmpfs: [/tmp]
  volumes: ["cache:/var/cache/dlstrata"]

x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

x-shell: &shell
  <<: *cpu
  command: [bash]
  stdin_open: true
  tty: true
  read_only: false
  network_mode: ${DLSTRATA_NETWORK:-bridge}
  user: ${DLSTRATA_USER:-0}
  # SELinux would deny the project's mount. The other cure, `:z`, would relabel your files for good.
  security_opt: [label=disable]
  volumes: ["cache:/var/cache/dlstrata", "${DLSTRATA_PROJECT:-.}:/work"]

x-notebook: &notebook
  <<: *shell
  image: ${DLSTRATA_IMAGE:-dlstrata:cuda9.2-cudnn7-notebook}
  command: [notebook]
  environment: [JUPYTER_TOKEN]
  ports: ["127.0.0.1:8888:8888"]

services:
  verify: { <<: [*cpu, *gpu], command: [verify, --require-gpu] }
  verify-cpu: { <<: *cpu, command: [verify] }
  bench: { <<: [*cpu, *gpu], command: [bench] }
  bench-cpu: { <<: *cpu, command: [bench] }
  shell: { <<: [*shell, *gpu] }
  shell-cpu: { <<: *shell }
  notebook: { <<: [*notebook, *gpu] }
  notebook-cpu: { <<: *notebook }

volumes:
  cache:
