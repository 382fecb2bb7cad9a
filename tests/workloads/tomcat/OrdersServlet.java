import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;

/** A request that allocates, sorts and formats, as a small service would. */
public class OrdersServlet extends HttpServlet {
    private static final long serialVersionUID = 1;

    private static final class Order {
        final UUID id;
        final long cents;

        Order(UUID id, long cents) {
            this.id = id;
            this.cents = cents;
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        List<Order> orders = loadOrders();
        orders.sort(Comparator.comparingLong(order -> order.cents));
        response.setContentType("text/plain");
        response.getWriter().write(render(orders));
    }

    private static List<Order> loadOrders() {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        List<Order> orders = new ArrayList<>();
        for (int i = 0; i < 40; i++) {
            orders.add(new Order(new UUID(random.nextLong(), random.nextLong()), random.nextLong(100_000)));
        }
        return orders;
    }

    private static String render(List<Order> orders) {
        StringBuilder page = new StringBuilder();
        for (Order order : orders) {
            page.append(String.format("order %s: %d.%02d%n", order.id, order.cents / 100, order.cents % 100));
        }
        return page.toString();
    }
}
