# A database dump at 02:59 every Friday.
#
#   belfry up docs/examples/backup.yaml
#   belfry job run db-backup --wait        # try it now, from another terminal
#
# It uses pg_dump, or mysqldump if only that is on PATH. Both find their server and password in
# the usual places: PGHOST and ~/.pgpass, or ~/.my.cnf.
time_zone: UTC

jobs:
  - name: db-backup
    description: Weekly dump of the shop database
    command: |
      set -eu
      umask 077
      database=${DATABASE:-shop}
      folder=${BACKUP_DIR:-backups}
      dump=$(command -v pg_dump || command -v mysqldump) ||
        { echo "neither pg_dump nor mysqldump is on PATH" >&2; exit 1; }

      # Named for the slot, so that a second attempt replaces the first one's file.
      file=$folder/$database-$(echo "$BELFRY_SCHEDULED_TIME" | tr -d :).sql
      mkdir -p "$folder"

      # A dump that fails or is stopped never takes the final name.
      trap 'rm -f "$file.partial"' EXIT
      trap 'exit 1' TERM
      "$dump" "$database" > "$file.partial"
      sync "$file.partial"
      mv "$file.partial" "$file"
      echo "wrote $file"
    timeout: 1h
    triggers:
      - cron: "0 59 2 ? * FRI"
