kind: connectionDef
apiVersion: "1.0"
type: tabsdatak.conn.localfile:LocalFileDestConn
spec:
  base_path: exported
