# A harmless chain of jobs, with shards, retries, a calendar and a queue.
#
#   belfry up docs/examples/pipeline.yaml
#   belfry job run orders/export --wait    # try it now, from another terminal
#   belfry why orders/export
time_zone: Europe/Paris
group: orders

calendars:
  - name: holidays
    annual: [01-01, 05-01, 12-25]

queues:
  - name: mail
    rate: 10/min

jobs:
  - name: export
    description: Every half hour of a working day. Its first attempt fails, to show a retry.
    command: |
      [ "$BELFRY_ATTEMPT" -gt 1 ] || { echo "the database is busy" >&2; exit 1; }
      for table in 1 2 3; do
        echo "$table/3 exporting" > "$BELFRY_PROGRESS"
        sleep 1
      done
      echo "{\"output\": \"batch-$BELFRY_RUN\"}" > "$BELFRY_RESULT"
    retry: 3
    overlap: skip
    pause_after_failures: 5
    on_success: index
    on_failure: alert
    triggers:
      - daily_window: {every: 30m, from: 9:00, to: 17:00, days: mon-fri}
        calendars: holidays

  - name: index
    command: echo "Indexing part $BELFRY_SHARD_INDEX of $BELFRY_PARENT_OUTPUT"
    shards: 3
    on_failure: alert

  - name: alert
    command: |
      echo "$BELFRY_PARENT_JOB failed: $BELFRY_PARENT_ERROR"
    queue: mail
