# Threads and accounts on MySQL, checkpoints on PostgreSQL:
#   threadproof serve --config examples/reference.yaml
# Add --explain to see each value in effect, and where it came from.
server:
  port: 8000
  share_by: taskId
  cors_origins:
    - https://chat.example.com

database:
  backend: mysql # sqlite, postgres, mysql or opengauss
  mysql_url: $MYSQL_DATABASE_URL
  pool_size: 8
  max_overflow: 4
  pool_timeout: 10
  command_timeout: 15

checkpointer: # leave this out to keep checkpoints beside the threads
  type: postgres
  connection_string: $CHECKPOINT_POSTGRES_URL

accounts:
  admin_password: ${ADMIN_PASSWORD}
  registration: false

guests:
  idle_seconds: 1800
  memory_mb: 128
