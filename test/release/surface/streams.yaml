streams:
  visits: { schema: visit.avsc, key: userId, time: at, partitions: 1, idle: forever }
