apiVersion: apps/v1
kind: Deployment
metadata:
  name: dashboard
spec:
  selector:
    matchLabels: { app: dashboard }
  template:
    metadata:
      labels: { app: dashboard }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: dashboard
          image: app
          command: [amaze, dashboard, --host, 0.0.0.0, --port, "8011"]
          envFrom:
            - configMapRef: { name: amazegraph }
            - secretRef: { name: amazegraph }
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - name: AMAZE_DASHBOARD_HOSTS
              value: dashboard,dashboard.$(NAMESPACE).svc
          ports:
            - { name: http, containerPort: 8011 }
          # Not /health, which fails with the broker. Prometheus must get amaze_broker_up 0 then.
          readinessProbe:
            tcpSocket: { port: http }
          resources:
            requests: { cpu: 100m, memory: 192Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
---
apiVersion: v1
kind: Service
metadata:
  name: dashboard
spec:
  selector: { app: dashboard }
  ports:
    - { name: http, port: 8011, targetPort: http }
