{{- include "holdfast.validate" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # Old pods cannot serve after a new pod has upgraded the schema, so all new pods start at once.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 100%
      maxUnavailable: 0
  progressDeadlineSeconds: {{ add .Values.startupSeconds 120 }}
  selector:
    matchLabels:
      {{- include "holdfast.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "holdfast.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # Service links would add variables such as HOLDFAST_PORT, which look like holdfast's settings.
      enableServiceLinks: false
      # This covers 5 s of preStop sleep, 5 s of graceful shutdown, and a margin.
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "holdfast.selector" . | nindent 14 }}
          # Pods of the previous revision do not count towards the skew.
          matchLabelKeys: [pod-template-hash]
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: holdfast
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          command: [holdfast, serve]
          env:
            {{- range list "DATABASE_URL" "HOLDFAST_ADMIN_TOKEN" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ quote $.Values.existingSecret }}
                  key: {{ . }}
            {{- end }}
            {{- if .Values.databaseCa.secret }}
            - name: PGSSLROOTCERT
              value: /etc/holdfast/database/ca.crt
            # The default sslmode would not verify the server's certificate.
            - name: PGSSLMODE
              value: verify-full
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - name: {{ quote $name }}
              value: {{ quote $value }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          # The port is open during an upgrade of the database, but requests wait until it is done.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 1
            failureThreshold: {{ .Values.startupSeconds }}
          # The period is short, because a pod with an outdated schema version responds with 503 until
          # this probe removes it from the Service. /readyz may take 4 s.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          # SIGTERM closes the port immediately, so this sleep first lets every node stop routing to the pod.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          {{- with .Values.resources }}
          resources: {{ toJson . }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- if .Values.databaseCa.secret }}
          # This mounts the whole directory, because a subPath mount is not updated when the Secret changes.
          volumeMounts:
            - name: database-ca
              mountPath: /etc/holdfast/database
              readOnly: true
      volumes:
        - name: database-ca
          secret:
            secretName: {{ quote .Values.databaseCa.secret }}
            items:
              - key: {{ quote .Values.databaseCa.key }}
                path: ca.crt
      {{- end }}
