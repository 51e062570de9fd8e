# A whole federation on one machine: a coordinator, three sites and an analyst. `deploy/demo` runs it.
# Each member has a volume with its own key, and each site a network that only the coordinator shares.

x-fedra: &fedra
  image: ${FEDRA_IMAGE:-fedra}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-member: &member
  <<: *fedra
  # The engine knows the members' names. No other look-up leaves a container.
  dns: 127.0.0.1

x-daemon: &daemon
  <<: *member
  restart: unless-stopped
  # Longer than either daemon drains.
  stop_grace_period: 70s
  healthcheck:
    test: [CMD, fedra, health, health.sock]
    interval: 2s
    timeout: 15s
    retries: 15

x-done: &done {condition: service_completed_successfully}
x-healthy: &healthy {condition: service_healthy}

x-issue: &issue
  <<: *fedra
  network_mode: none
  entrypoint: [fedra, pki, issue, --if-missing, --authority, /var/lib/fedra-authority, --out, tls]
  depends_on: {authority: *done}

services:
  coordinator:
    <<: *daemon
    command: coordinator --config /etc/fedra/coordinator.toml
    volumes:
      - coordinator:/var/lib/fedra
      - ./deploy/compose/coordinator.toml:/etc/fedra/coordinator.toml:ro
    networks: [analysts, north, east, west]
    depends_on: {coordinator-certificate: *done}

  # This site listens. The other two open no port, and dial out.
  north:
    <<: *daemon
    command: worker --config /etc/fedra/site.toml --listen 0.0.0.0:8001
    volumes:
      - north:/var/lib/fedra
      - ./deploy/compose/site.toml:/etc/fedra/site.toml:ro
      - ./examples/breast-cancer/sites/north:/data:ro
    networks: [north]
    depends_on: {north-certificate: *done}

  east:
    <<: *daemon
    command: worker --config /etc/fedra/site.toml
    volumes:
      - east:/var/lib/fedra
      - ./deploy/compose/site.toml:/etc/fedra/site.toml:ro
      - ./examples/breast-cancer/sites/east:/data:ro
    networks: [east]
    depends_on: {east-certificate: *done}

  west:
    <<: *daemon
    command: worker --config /etc/fedra/site.toml
    volumes:
      - west:/var/lib/fedra
      - ./deploy/compose/site.toml:/etc/fedra/site.toml:ro
      - ./examples/breast-cancer/sites/west:/data:ro
    networks: [west]
    depends_on: {west-certificate: *done}

  # Not started by `up`: `docker compose run --rm analyst [COMMAND]`.
  analyst:
    <<: *member
    profiles: [analyst]
    command: submit /examples/breast-cancer/logistic.dml
    environment: {FEDRA_CONFIG: /etc/fedra/analyst.toml}
    volumes:
      - analyst:/var/lib/fedra
      - ./deploy/compose/analyst.toml:/etc/fedra/analyst.toml:ro
      - ./examples/breast-cancer/logistic.dml:/examples/breast-cancer/logistic.dml:ro
    networks: [analysts]
    depends_on: {analyst-certificate: *done, coordinator: *healthy, north: *healthy, east: *healthy, west: *healthy}

  # These make the authority and the certificates at the first start, and then keep them.
  authority:
    <<: *fedra
    network_mode: none
    command: pki init --if-missing --authority /var/lib/fedra-authority
    volumes: [&authority "authority:/var/lib/fedra-authority"]
  coordinator-certificate:
    <<: *issue
    command: coordinator hub --host coordinator
    volumes: [*authority, "coordinator:/var/lib/fedra"]
  north-certificate:
    <<: *issue
    command: site north
    volumes: [*authority, "north:/var/lib/fedra"]
  east-certificate:
    <<: *issue
    command: site east
    volumes: [*authority, "east:/var/lib/fedra"]
  west-certificate:
    <<: *issue
    command: site west
    volumes: [*authority, "west:/var/lib/fedra"]
  analyst-certificate:
    <<: *issue
    command: analyst demo
    volumes: [*authority, "analyst:/var/lib/fedra"]

networks:
  analysts: {internal: true}
  north: {internal: true}
  east: {internal: true}
  west: {internal: true}

volumes:
  authority:
  coordinator:
  north:
  east:
  west:
  analyst:
