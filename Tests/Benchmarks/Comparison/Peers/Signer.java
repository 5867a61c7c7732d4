import java.security.KeyStore;
import java.security.MessageDigest;
import java.security.PrivateKey;
import java.security.Provider;
import java.security.Security;
import java.security.Signature;
import java.util.Arrays;
import java.util.Collections;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;

/** Hashes and signs through SunPKCS11. Usage: java Signer.java MODULE THREADS */
public class Signer {
    public static void main(String[] arguments) throws Exception {
        int threads = Integer.parseInt(arguments[1]);
        Provider provider = Security.getProvider("SunPKCS11").configure("--name=bench\nlibrary=" + arguments[0]);
        KeyStore store = KeyStore.getInstance("PKCS11", provider);
        store.load(null, System.getenv("KEYHOLD_PIN").toCharArray());
        PrivateKey key = (PrivateKey) store.getKey("key-0", null);
        byte[] message = new byte[256];
        Arrays.fill(message, (byte) 0x5A);
        var pool = Executors.newFixedThreadPool(threads);
        for (Scanner input = new Scanner(System.in); input.hasNextInt(); ) {
            int share = input.nextInt() / threads;
            Callable<Void> sign = () -> {
                MessageDigest hash = MessageDigest.getInstance("SHA-256");
                Signature signer = Signature.getInstance("NONEwithECDSA", provider);
                signer.initSign(key);
                for (int done = 0; done < share; done++) {
                    signer.update(hash.digest(message));
                    signer.sign();
                }
                return null;
            };
            long start = System.nanoTime();
            for (var result : pool.invokeAll(Collections.nCopies(threads, sign))) result.get();
            System.out.println(System.nanoTime() - start);
        }
        pool.shutdown();
    }
}
