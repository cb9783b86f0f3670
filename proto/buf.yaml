version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # Enums are nested and their values short, so that JSON reads "FAILED".
    - ENUM_VALUE_PREFIX
    - ENUM_ZERO_VALUE_SUFFIX
    # The services are Admin, Scheduler and Workers.
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
