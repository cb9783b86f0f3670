# Harmless jobs to watch:  cargo run --release -- up docs/examples/jobs.yaml
time_zone: UTC

jobs:
  - name: hello
    description: Runs at once, then every 5 seconds.
    command: echo "Hello from the slot at $BELFRY_SCHEDULED_TIME"
    triggers:
      - every: 5s

  - name: counter
    description: Keeps its count in the job's data, so it carries on after a restart.
    command: |
      count=$(( ${BELFRY_DATA:-0} + 1 ))
      echo "This is run number $count"
      echo "{\"data\": \"$count\"}" > "$BELFRY_RESULT"
    triggers:
      - fixed_delay: 10s

  - name: disk-space
    description: Runs at the top of every minute.
    command: df -h .
    timeout: 30s
    triggers:
      - cron: "* * * * *"
