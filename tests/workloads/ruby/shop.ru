require "digest"
require "json"
require "sinatra/base"

Order = Struct.new(:number, :title, :cents)

class Shop < Sinatra::Base
  template(:orders) { "<ul><% orders.each do |order| %><li><%= Rack::Utils.escape_html(order.title) %><% end %></ul>" }

  def list_orders(customer)
    orders = Array.new(50) { Order.new(_1, Digest::SHA256.hexdigest("#{customer} #{_1}"), _1 * 7919 % 1000) }
    JSON.parse(JSON.generate(orders.map(&:to_h)))
    erb :orders, locals: { orders: orders.sort_by(&:cents) }
  end

  get("/orders/:customer") { list_orders(params[:customer]) }
end

$stdout.sync = true
run Shop
