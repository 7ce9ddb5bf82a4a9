general:
  api:
    port: 3456
    users:
      - {user: ann, password: "@SECRET(ANN_PASSWORD)", access: operate, groups: [finance]}
executors:
  - {id: warehouse, type: sql, url: "sqlite:///warehouse.db"}
  - {id: mail, type: mail, transport: "@SECRET(SMTP_URL)", from: runner@example.org}
