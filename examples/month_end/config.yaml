executors:
  - {id: warehouse, type: sql, url: "sqlite:///warehouse.db"}
  - {id: mail, type: mail, transport: "@SECRET(SMTP_URL)", from: runner@example.org}
