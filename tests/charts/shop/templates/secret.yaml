{{- $live := lookup "v1" "Secret" .Release.Namespace "made-up" }}
{{- $token := randAlphaNum 20 }}
{{- $cert := genSelfSignedCert "shop" nil (list "shop.example.test") 365 }}
apiVersion: v1
kind: Secret
metadata:
  name: made-up
data:
  looked-up: {{ dig "data" "looked-up" (randAlphaNum 20 | b64enc) $live }}
  token: {{ $token | b64enc }}
  url: {{ printf "https://%s@shop.example.test?say=%s" $token .Values.greeting | b64enc }}
  tls.crt: {{ $cert.Cert | b64enc }}
  tls.key: {{ $cert.Key | b64enc }}
