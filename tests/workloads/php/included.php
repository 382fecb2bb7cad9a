<?php
namespace Shop\Billing;

class Invoice
{
    public function send($courier)
    {
        $courier->deliver();
    }
}

(new Invoice())->send(new class {
    public function deliver()
    {
        eval('doze();');
    }
});
