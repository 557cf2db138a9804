# Copy this beside steward.toml. Secrets go in .env, with a POSTGRES_PASSWORD of letters and digits.
name: steward

services:
  steward:
    image: ${STEWARD_IMAGE:-steward}
    # Workspaces belong to a host name.
    hostname: steward
    env_file: .env
    environment:
      DATABASE_URL: postgres://steward:${POSTGRES_PASSWORD:?set it in .env}@postgres/steward
    volumes:
      - .:/etc/steward:ro
      - data:/var/lib/steward
    tmpfs: [/tmp]
    # It speaks plain HTTP, so hooks come through a proxy with TLS.
    ports: ["127.0.0.1:8420:8420"]
    networks: [default, database]
    depends_on:
      postgres: { condition: service_healthy }
    restart: unless-stopped
    # Writes that have left get 25 seconds.
    stop_grace_period: 40s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: steward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [database]
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the server that sets up a new cluster answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=steward]
      interval: 5s
      start_period: 1m

networks:
  database: { internal: true }

volumes:
  data:
  postgres:
