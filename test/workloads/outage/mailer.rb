# Sinatra on Puma, with a call to another service in each request.
require 'net/http'
require 'sinatra'

set bind: '127.0.0.1', port: ENV['PORT_mailer'], logging: false, environment: :production

def fetch_template
  Net::HTTP.get('127.0.0.1', File.exist?('slow-upstream') ? '/slow' : '/fast', ENV['PORT_outside'])
end

def render_digest(template)
  size = row = 0
  rows = File.exist?('long-digests') ? 1_500_000 : 10_000
  size += template.size + (row += 1) % 7 while row < rows
  size
end

get('/') { render_digest(fetch_template).to_s }
